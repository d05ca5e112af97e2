channels:
- conda-forge
dependencies:
- python=3.11.7
- pip
- pip:
  - boostgate
name: mlflow-env
