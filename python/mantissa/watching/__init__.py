"""Records a training job that runs in PyTorch or Keras. docs/watching.md describes the method and the log."""
