from pope_spark.cli.main import run_program

if __name__ == "__main__":
    run_program()
