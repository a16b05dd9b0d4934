"""The vlm speaker: any chat model that reads images."""
