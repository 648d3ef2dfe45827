"""Takes a live `torch.nn.Module` to the program, and the program's advice back to it."""
