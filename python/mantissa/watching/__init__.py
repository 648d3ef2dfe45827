"""Records a training job that runs in PyTorch or Keras. docs/reference/watching.md describes the method and the log."""
