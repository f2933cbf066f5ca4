"""Every family, and through each its losses. The options, the saved model and the tests all read this."""

from fitcli.core.families.family import Family, Loss
from fitcli.core.families.linear import Linear
from fitcli.core.families.logistic import Logistic
from fitcli.core.families.multinomial import Multinomial
from fitcli.core.families.poisson import Poisson

FAMILIES: dict[str, Family] = {family.name: family for family in (Linear(), Logistic(), Poisson(), Multinomial())}
ALIASES = {"binomial": "logistic"}
LOSSES: dict[tuple[str, str], type[Loss]] = {
    (family.name, loss.name): loss for family in FAMILIES.values() for loss in family.losses
}
