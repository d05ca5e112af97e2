channels:
- conda-forge
dependencies:
- python=3.11.7
- pip
- pip:
  - mlflow==3.18.2
  - boostgate
name: mlflow-env
