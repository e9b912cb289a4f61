"""The kernels put together as the settings say: from one image to its scores."""
