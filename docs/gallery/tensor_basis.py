"""The tensor product of two bases of four B-splines."""

from lissom import bases

margin = bases.bspline([0, 1], knots=[0.5], degree=2)
figure = bases.tensor(margin, margin).plot()
figure.savefig("tensor_basis.png", dpi=80)
