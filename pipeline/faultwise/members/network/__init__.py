"""Members that fine-tune a pretrained backbone."""
