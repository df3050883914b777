"""What any images need on their way into a step: random crops, and a stream to the GPU."""
