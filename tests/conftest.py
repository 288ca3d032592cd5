import os

os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["SDL_VIDEODRIVER"] = "dummy"
