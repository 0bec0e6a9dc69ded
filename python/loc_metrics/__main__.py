from loc_metrics.cli import main

if __name__ == "__main__":
    main(prog_name="loc-metrics")
