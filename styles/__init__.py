"""Style images, personas and the compact AdaIN weights, installed as `vqagen.styles`."""
