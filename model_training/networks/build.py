from torch import nn

from model_training.networks.config import DFMResNetConfig, STNetConfig
from model_training.networks.dfm_resnet import DFMResNet
from model_training.networks.stnet import STNet


def build_networks(
    stnet: STNetConfig | None, dfm_resnet: DFMResNetConfig | None, class_count: int, *, download: bool = True
) -> nn.ModuleDict:
    """The networks by their names in a bundle. `download=False` is for weights loaded afterwards."""
    update = {} if download else {"pretrained": False}
    networks = nn.ModuleDict()
    if stnet:
        networks["stnet"] = STNet(stnet.model_copy(update=update), class_count)
    if dfm_resnet:
        networks["dfm_resnet"] = DFMResNet(dfm_resnet.model_copy(update=update), class_count)
    return networks
