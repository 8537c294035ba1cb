"""torchvision's Faster R-CNN on timm's SE-ResNeXt, sized for one ventricle in a small picture."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import MultiScaleRoIAlign, roi_align

from heartward_analysis.echo.segmenter import INPUT_SIZE
from heartward_shared.errors import HeartwardError

BACKBONES = {26: "seresnext26d_32x4d", 50: "seresnext50_32x4d", 101: "seresnext101_32x4d"}
HUB_WEIGHTS = "imagenet"
# A quarter of the published width, for training from scratch on a CPU.
NARROW = {"channels": (16, 32, 64, 128), "cardinality": 2, "base_width": 64}
BACKGROUND, NORMAL, ABNORMAL = range(3)
FEATURE_COUNT, FEATURE_STRIDE = 48, 8
POOLED_SIZE, POOL_SAMPLES, HEAD_WIDTH = 7, 1, 128
# Ventricles are 25 to 80 pixels across, as the root of the box's area, and about twice as tall as wide.
ANCHOR_SIZES, ANCHOR_SHAPES = (30, 44, 62), (1.5, 2.3)
SERVED_PROPOSALS = 16


class _Backbone(nn.Module):
    """SE-ResNeXt's last three stages, merged into one map."""

    out_channels = FEATURE_COUNT

    def __init__(self, depth: int, weights: str | None) -> None:
        super().__init__()
        options: dict[str, Any] = dict(NARROW) if weights is None else {"pretrained": True}
        if weights not in (None, HUB_WEIGHTS):
            options["pretrained_cfg_overlay"] = {"file": weights}
        try:
            self.stages = timm.create_model(
                BACKBONES[depth], features_only=True, out_indices=(2, 3, 4), **options
            )
        except (OSError, RuntimeError) as error:
            cause = str(error).splitlines()[0]
            raise HeartwardError(
                f"cannot load {BACKBONES[depth]}'s weights from {weights}: {cause}"
            ) from error
        self.lateral = nn.ModuleList(
            nn.Conv2d(channels, FEATURE_COUNT, 1) for channels in self.stages.feature_info.channels()
        )
        self.merge = nn.Sequential(
            nn.Conv2d(FEATURE_COUNT, FEATURE_COUNT, 3, padding=1, bias=False),
            nn.BatchNorm2d(FEATURE_COUNT),
            nn.ReLU(),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        # Box coordinates need full precision, so only the backbone learns in bfloat16.
        with torch.autocast("cpu", torch.bfloat16, enabled=self.training):
            stages = self.stages(pictures.contiguous(memory_format=torch.channels_last))
            fine, middle, coarse = (narrow(stage) for narrow, stage in zip(self.lateral, stages, strict=True))
            middle = middle + functional.interpolate(coarse, scale_factor=2, mode="bilinear")
            merged: Tensor = self.merge(
                fine + functional.interpolate(middle, scale_factor=2, mode="bilinear")
            )
        return merged.float().contiguous()


def build_detector(depth: int, weights: str | None) -> nn.Module:
    """Build a narrow detector to train from scratch, or a full one from `HUB_WEIGHTS` or a file."""
    detector: nn.Module = FasterRCNN(
        _Backbone(depth, weights),
        min_size=INPUT_SIZE,
        max_size=INPUT_SIZE,
        rpn_anchor_generator=AnchorGenerator((ANCHOR_SIZES,), (ANCHOR_SHAPES,)),
        rpn_pre_nms_top_n_train=48,
        rpn_post_nms_top_n_train=16,
        rpn_nms_thresh=0.85,
        rpn_fg_iou_thresh=0.6,
        rpn_batch_size_per_image=64,
        box_roi_pool=MultiScaleRoIAlign(["0"], POOLED_SIZE, POOL_SAMPLES),
        box_head=TwoMLPHead(FEATURE_COUNT * POOLED_SIZE**2, HEAD_WIDTH),
        box_predictor=FastRCNNPredictor(HEAD_WIDTH, ABNORMAL + 1),
        box_batch_size_per_image=16,
        box_positive_fraction=0.75,
    )
    return detector.to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def three_channels(pairs: Tensor) -> Tensor:
    """Turn pairs (n, 2, size, size) into 2n pictures whose middle channel is the partner frame.

    One frame alone says little about how well a heart contracts.
    """
    return torch.stack([pairs, pairs.flip(1), pairs], 2).flatten(0, 1)


class ServedDetector(nn.Module):
    """The detector with fixed shapes: one pair of frames in, each one's box (0 to 1) and class out.

    A frame holds one ventricle, so the best proposals are averaged where torchvision would suppress them.
    """

    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.detector = detector
        blank = ImageList(torch.zeros(1, 3, INPUT_SIZE, INPUT_SIZE), [(INPUT_SIZE, INPUT_SIZE)])
        cells = torch.zeros(1, 1, INPUT_SIZE // FEATURE_STRIDE, INPUT_SIZE // FEATURE_STRIDE)
        self.anchors = nn.Buffer(detector.rpn.anchor_generator(blank, [cells])[0])

    def forward(self, pair: Tensor) -> tuple[Tensor, Tensor]:
        """Give the boxes and the probabilities of an abnormal ventricle."""
        rpn, heads = self.detector.rpn, self.detector.roi_heads
        features = self.detector.backbone(self.detector.transform.normalize(three_channels(pair[None])))
        objectness, shifts = concat_box_prediction_layers(*rpn.head([features]))
        best = objectness.view(2, -1).topk(SERVED_PROPOSALS).indices
        candidates = rpn.box_coder.decode_single(shifts, self.anchors.repeat(2, 1)).view(2, -1, 4)
        proposals = candidates.gather(1, best[..., None].expand(-1, -1, 4)).clamp(0, INPUT_SIZE)
        pooled = roi_align(features, list(proposals), POOLED_SIZE, 1 / FEATURE_STRIDE, POOL_SAMPLES)
        logits, refinements = heads.box_predictor(heads.box_head(pooled))
        boxes = heads.box_coder.decode_single(refinements, proposals.flatten(0, 1))
        boxes = boxes.view(2, SERVED_PROPOSALS, -1, 4)[:, :, NORMAL:]
        scores = logits.softmax(1).view(2, SERVED_PROPOSALS, -1)[:, :, NORMAL:]
        scores = scores / scores.sum((1, 2), keepdim=True)
        return (boxes * scores[..., None]).sum((1, 2)) / INPUT_SIZE, scores[:, :, -1].sum(1)
