"""What to do: the data, the starting model, and the recipe with nothing left open."""

from msnet.training.plan.paper_recipe import PaperRecipe
from msnet.training.plan.practical_recipe import PracticalRecipe
from msnet.training.plan.recipe import Recipe

RECIPES: dict[str, type[Recipe]] = {"paper": PaperRecipe, "practical": PracticalRecipe}
