from kinrl.cli.main import run

run()
