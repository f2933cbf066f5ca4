"""Every family, and through each its losses. The options, the saved model and the tests all read this."""

from fitcli.core.families.family import Family, Loss
from fitcli.core.families.gamma import Gamma
from fitcli.core.families.linear import Linear
from fitcli.core.families.logistic import Logistic
from fitcli.core.families.multinomial import Multinomial
from fitcli.core.families.negative_binomial import NegativeBinomial
from fitcli.core.families.poisson import Poisson
from fitcli.core.families.probit import Probit

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (Linear(), Logistic(), Probit(), Poisson(), NegativeBinomial(), Gamma(), Multinomial())
}
ALIASES = {"binomial": "logistic"}
LOSSES: dict[tuple[str, str], type[Loss]] = {
    (family.name, loss.name): loss for family in FAMILIES.values() for loss in family.losses
}
