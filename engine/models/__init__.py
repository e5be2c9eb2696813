"""Networks: built-in ones sized from the data, pretrained backbones, and the user's own code."""
