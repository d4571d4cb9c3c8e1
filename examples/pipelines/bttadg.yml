# For moabb.benchmark(pipelines="examples/pipelines", ...). MOABB hands over arrays,
# which carry no sampling rate: set sfreq to that of your data set.
name: BTTA-DG
paradigms:
  - LeftRightImagery
  - MotorImagery
pipeline:
  - name: EuclideanAlignment
    from: bttadg_sk
  - name: SincAdaptNetClassifier
    from: bttadg_sk
    parameters:
      sfreq: 160
      random_state: 0
  - name: DirichletProjector
    from: bttadg_sk
  - name: GMMBayesCalibrator
    from: bttadg_sk
