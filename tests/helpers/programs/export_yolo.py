"""Exports YOLO11n with seeded weights to FOLDER as dynamic.onnx, half.onnx and nms.onnx."""

import shutil
import sys

import numpy as np
import torch
from PIL import Image
from ultralytics import YOLO

folder = sys.argv[1]
torch.manual_seed(0)
yolo = YOLO("yolo11n.yaml")
pixels = np.array(Image.open(f"{folder}/picture.png").resize((320, 320)))
batch = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
with torch.no_grad():
    # Drawn weights alone shrink the signal to nothing, and every box gets the same score.
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.fill_(0.5)
            layer.bias.fill_(0.5)
    yolo.model.train()(torch.cat([batch, batch.flip(2), batch.flip(3)]))
    for head in yolo.model.model[-1].cv3:
        head[-1].weight *= 4
        head[-1].bias.fill_(-5)
yolo.save(f"{folder}/yolo.pt")
for name, options in {"dynamic": {"dynamic": True}, "half": {"half": True}, "nms": {"nms": True}}.items():
    shutil.move(YOLO(f"{folder}/yolo.pt").export(format="onnx", imgsz=160, **options), f"{folder}/{name}.onnx")
