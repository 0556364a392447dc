"""A teacher: a plain classifier, too large to serve, from whose answers the served networks learn."""

from torch import Tensor, nn

from model_training.networks.config import TeacherConfig
from model_training.networks.layers import Output, create_encoder, resized


class Teacher(nn.Module):
    def __init__(self, config: TeacherConfig, class_count: int) -> None:
        super().__init__()
        self.input_size = config.input_size
        self.encoder = create_encoder(config.encoder, pretrained=config.pretrained, **config.options)
        self.classifier = nn.Linear(self.encoder.head_hidden_size, class_count)
        # A random classifier's first gradients would scramble the pretrained features.
        nn.init.zeros_(self.classifier.weight)

    def forward(self, images: Tensor) -> Output:
        features = self.encoder(resized(images, self.input_size))
        return Output(self.classifier(features), features=features)
