import gc
import os


def main() -> None:
    # Before gRPC loads: its fork handlers crash spawns, and its notices would land among a command's messages.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Looking for cycles while modules load, and again at exit, is a tenth of a short command's time.
    gc.set_threshold(20_000)
    from plait.main import run

    try:
        run()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
