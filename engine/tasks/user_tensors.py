"""A user's own module on their own tensors, which the data's preparation leaves as they are."""

from trainreel.engine.tasks.classification import Classification


class UserTensorClassification(Classification):
    """Classification by the user's class numbers. A regression on their tensors needs no task of its own."""

    def takes_width(self, logits: int) -> bool:
        """Take more logits than classes, since the numbers in the data may stop short of the model's last output."""
        return logits >= self.preprocessing.outputs
