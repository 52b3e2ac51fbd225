"""ViLT and LXMERT, from transformers. Noise goes on word embeddings and on patches or region features."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqagen.training.interface import Embedded, VQAModel
from vqagen.training.networks import Grid, grid_regions

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _head(width: int, answers: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 2 * width), nn.LayerNorm(2 * width), nn.GELU(), nn.Linear(2 * width, answers))


class ViLT(VQAModel):
    def __init__(self, body: Any, answers: int) -> None:
        super().__init__()
        self.body, self.head = body, _head(body.config.hidden_size, answers)

    def start_from_scratch(self) -> None:
        """transformers starts embeddings near 0, where noise of norm 1 would erase them."""
        embeddings = self.body.embeddings
        nn.init.normal_(embeddings.text_embeddings.word_embeddings.weight)
        nn.init.normal_(embeddings.text_embeddings.position_embeddings.weight, std=0.5)
        nn.init.kaiming_normal_(embeddings.patch_embeddings.projection.weight)
        nn.init.normal_(embeddings.position_embeddings, std=0.3)

    def embed_image(self, images: Tensor) -> Embedded:
        return grid_regions(self.body.embeddings.patch_embeddings(images).flatten(2).mT)

    def embed_text(self, tokens: Tensor, mask: Tensor) -> Embedded:
        return Embedded(self.body.get_input_embeddings()(tokens), mask)

    def answer(self, image: Embedded, text: Embedded) -> Tensor:
        embeddings, side = self.body.embeddings, round(image.values.shape[1] ** 0.5)
        first, learned = embeddings.position_embeddings[:, :1], embeddings.position_embeddings[:, 1:].mT
        learned = learned.unflatten(2, (round(learned.shape[2] ** 0.5), -1))
        places = functional.interpolate(learned, (side, side), mode="bilinear", align_corners=True).flatten(2).mT
        patches = torch.cat(
            [(embeddings.cls_token + first).expand(len(image.values), -1, -1), image.values + places], 1
        )
        masks = {"attention_mask": text.mask.long(), "pixel_mask": functional.pad(image.mask.long(), (1, 0), value=1)}
        return self.head(
            self.body(inputs_embeds=text.values, image_embeds=embeddings.dropout(patches), **masks).pooler_output
        )


class FrozenGrid(nn.Module):
    """The last feature map of a pretrained ImageNet network, such as a ResNet."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_(False)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        mean, deviation = (images.new_tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_DEVIATION))
        return self.backbone.eval()(((images + 1) / 2 - mean) / deviation).last_hidden_state.flatten(2).mT


class LXMERT(VQAModel):
    def __init__(self, body: Any, answers: int, grid: Grid | FrozenGrid | None) -> None:
        """Without a `grid`, its images are already regions."""
        super().__init__()
        self.body, self.grid, self.head = body, grid, _head(body.config.hidden_size, answers)

    def start_from_scratch(self) -> None:
        nn.init.normal_(self.body.embeddings.word_embeddings.weight)
        nn.init.normal_(self.body.embeddings.position_embeddings.weight, std=0.5)

    def embed_image(self, images: Any) -> Embedded:
        return images if self.grid is None else grid_regions(self.grid(images))

    def embed_text(self, tokens: Tensor, mask: Tensor) -> Embedded:
        return Embedded(self.body.get_input_embeddings()(tokens), mask)

    def answer(self, image: Embedded, text: Embedded) -> Tensor:
        regions = {"visual_feats": image.values, "visual_pos": image.boxes, "visual_attention_mask": image.mask}
        return self.head(self.body(inputs_embeds=text.values, attention_mask=text.mask, **regions).pooled_output)
