"""The entry point of `python -m fmn.train`."""

from fmn.cli.train import launch_training

if __name__ == "__main__":
    launch_training()
