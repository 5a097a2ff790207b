"""The ops that are particular to images."""

from kerasish.ops.image.patches import extract_patches, extract_patches_3d
