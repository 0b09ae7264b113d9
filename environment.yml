name: compound-decisions
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.15
  - nodejs>=26
  - make
  - pip
  - pip:
      - -r requirements.txt
      - -e .
