from jaxhaze.cli.main import launch

launch()
