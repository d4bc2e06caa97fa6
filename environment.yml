# In this directory, run: conda env create -f environment.yml, conda activate daglab, daglab start
name: daglab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - -r requirements.txt
      - -e .
