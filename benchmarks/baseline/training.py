"""A plain training loop in single precision, with LesionLens's own pictures and losses."""

import torch
from torch.utils.data import DataLoader

from app.parallel import CORES
from benchmarks.baseline.model import use_torchvisions_deformable_convolution
from model_training.data.datasets import Batch, TrainingEpoch
from model_training.learner import Learner


def train_plainly(learner: Learner) -> None:
    on_gpu = torch.cuda.is_available()
    use_torchvisions_deformable_convolution(learner)
    learner.to("cuda" if on_gpu else "cpu").train()
    optimizer = torch.optim.AdamW(learner.parameters(), 1e-4)
    epoch = TrainingEpoch(learner.training_samples, learner.classes, learner.recipe, epoch=0)
    size = learner.recipe.training.batch_size
    for loaded in DataLoader(epoch, size, num_workers=CORES if on_gpu else 1, pin_memory=on_gpu):
        batch = Batch(*(tensor.to(learner.device) for tensor in loaded))
        optimizer.zero_grad()
        torch.stack(list(learner.loss_terms(learner(batch.images), batch).values())).sum().backward()
        optimizer.step()
