"""What a model means, and what can be made of it. All of it is computed on request, from what the model keeps."""
