from worldsim.cli.main import script

script()
