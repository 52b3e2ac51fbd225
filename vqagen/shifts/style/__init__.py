"""The `style` family: AdaIN style transfer."""
