# A stock pyriemann pipeline, which moabb.benchmark runs beside bttadg.yml.
name: Tangent space
paradigms:
  - LeftRightImagery
  - MotorImagery
pipeline:
  - name: Covariances
    from: pyriemann.estimation
    parameters:
      estimator: oas
  - name: TangentSpace
    from: pyriemann.tangentspace
  - name: LogisticRegression
    from: sklearn.linear_model
