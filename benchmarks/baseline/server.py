"""`python -m benchmarks.baseline.server WORKERS BATCH PORT`: LitServe. It checks no key and stores nothing."""

import base64
import sys
from typing import Any

import litserve
import torch
from fastapi import Request
from torch import Tensor

from app.diagnoses import Specimen
from app.parallel import CORES
from benchmarks.baseline.model import EagerModel, Size, as_png, drawn_mask

Item = tuple[Tensor, Size]


class Baseline(litserve.LitAPI):  # type: ignore[misc]
    def __init__(self, *, threads: int, batch: int) -> None:
        # A batch is whatever has queued: waiting for one to fill only adds delay.
        super().__init__(max_batch_size=batch, batch_timeout=0.0)
        self.threads = threads

    def setup(self, device: str) -> None:
        torch.set_num_threads(self.threads)
        self.model = EagerModel(Specimen.DERMOSCOPY)

    def decode_request(self, request: Request) -> Item:
        return self.model.decode(request["image"].file)

    def batch(self, items: list[Item]) -> list[Item]:
        return items

    def predict(self, given: Item | list[Item]) -> Any:
        """With a batch of one, LitServe passes the item itself."""
        if isinstance(given, tuple):
            return self.predict([given])[0]
        return list(zip(self.model.predict([planes for planes, _ in given]), (size for _, size in given), strict=True))

    def encode_response(self, output: Any) -> dict[str, Any]:
        (probabilities, logits), size = output
        return {"probabilities": probabilities, "mask": base64.b64encode(as_png(drawn_mask(logits, size))).decode()}


if __name__ == "__main__":
    workers, batch, port = map(int, sys.argv[1:])
    api = Baseline(threads=CORES // workers, batch=batch)
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=workers, timeout=False)
    server.run(host="127.0.0.1", port=port, num_api_servers=1, log_level="error", generate_client_file=False)
