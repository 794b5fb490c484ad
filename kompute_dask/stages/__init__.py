"""The stages of the pipeline, such as `analyse` and `impute`: one folder each."""
