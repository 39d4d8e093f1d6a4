"""The only list of recipes."""

from wordgraft.recipes.baselines import RETROFIT, WHITEN
from wordgraft.recipes.default import DEFAULT
from wordgraft.recipes.published import PUBLISHED_RECIPES
from wordgraft.recipes.sentences import SENTENCES

RECIPES = {
    recipe.name: recipe for recipe in (DEFAULT, SENTENCES, *PUBLISHED_RECIPES, WHITEN, RETROFIT)
}
