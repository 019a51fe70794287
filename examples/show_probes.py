"""Print the probes of one image: `python examples/show_probes.py out/demo`."""

import sys

import pope_spark

probes = pope_spark.open_run(sys.argv[1]).arrow("probes").to_pylist()
image = min(probe["image"] for probe in probes)

print(f"\nThe first pair of each strategy for {image}:")
for probe in sorted(probes, key=lambda probe: (probe["strategy"], probe["label"] == "no")):
    if probe["image"] == image and probe["slot"] == 0:
        print(f"  {probe['strategy']:<12} {probe['question']:<44} {probe['label']}")
