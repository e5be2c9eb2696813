"""Training a `LightningModule` by its own step, optimizers and `self.log`. Lightning itself is never imported here."""
