"""Runs Lightning's trainer on the best hardware at hand, resuming from the last finished epoch."""

import ctypes
import logging
import platform
import warnings
from pathlib import Path
from typing import Literal

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger

from app.errors import RecipeError
from model_training.learner import Learner

CHECKPOINT = "checkpoint.ckpt"
TEACHERS = "teachers"
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def precision(*, on_gpu: bool) -> Literal["bf16-mixed", "16-mixed", "32-true"]:
    if on_gpu:
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    # Without AMX, Intel's bfloat16 instructions are slower than its single-precision ones. AMD's are quicker.
    cpu = torch.cpu.get_capabilities()
    is_quicker = cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and "Intel" not in cpu["cpu_name"])
    return "bf16-mixed" if is_quicker else "32-true"


def keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the system, and every step faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def fit(learner: Learner, run_folder: Path) -> bool:
    """False in the extra processes that Lightning starts for several devices."""
    training = learner.recipe.training
    gpus = torch.cuda.device_count()
    if 0 < gpus < training.devices:
        raise RecipeError(f"training.devices is {training.devices}, but this machine has {gpus} GPU(s).")
    if learner.faculty:
        fit(learner.faculty.learner, run_folder / TEACHERS)
    keep_freed_memory()
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(lambda record: "Tip:" not in str(record.msg))
    warnings.filterwarnings("ignore", ".*(exists and is not empty|does not have many workers|LeafSpec)")
    checkpoint = run_folder / CHECKPOINT
    trainer = lightning.Trainer(
        accelerator="cuda" if gpus else "cpu",
        devices=training.devices,
        precision=precision(on_gpu=gpus > 0),
        max_epochs=training.epochs,
        check_val_every_n_epoch=training.validate_every,
        reload_dataloaders_every_n_epochs=1,
        benchmark=gpus > 0,
        num_sanity_val_steps=0,
        log_every_n_steps=1,
        enable_model_summary=False,
        logger=CSVLogger(run_folder, name="logs"),
        callbacks=[
            ModelCheckpoint(run_folder, checkpoint.stem, save_on_train_epoch_end=True, enable_version_counter=False),
            TQDMProgressBar(),
        ],
    )
    if checkpoint.exists() and (done := torch.load(checkpoint, "cpu", mmap=True)["epoch"] + 1) > training.epochs:
        raise RecipeError(f"training.epochs is {training.epochs}, but {done} have been run already.")
    trainer.fit(learner, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
    return trainer.is_global_zero
