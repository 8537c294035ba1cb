"""The console on the real demo: frame rate, delay from an alert's raising to the screen, and memory.

Run from the repository's root, with the `test` extra and Chromium:

    python -m benchmarks.console
    python -m benchmarks.console --minutes 60 --max-fps 5
"""

import argparse
import json
import sys
import time
from datetime import datetime
from statistics import median

from tests.support.browser import chromium, sign_in
from tests.support.demo import running_demo

SAMPLE_INTERVAL_S = 20
# Counts frames, and notes when each alert has been through the frame that first paints it.
PROBE = """
window.frames_drawn = 0;
(function count() { frames_drawn++; requestAnimationFrame(count); })();
window.shown_at = {};
new MutationObserver(() => {
  for (const { dataset: { id } } of document.querySelectorAll("aside .alert")) {
    if (id in shown_at) continue;
    shown_at[id] = null;
    requestAnimationFrame(() => setTimeout(() => (shown_at[id] = Date.now() / 1000)));
  }
}).observe(document.body, { childList: true, subtree: true });
"""
THROTTLE = "window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 1000 / %f);"
TILES_ON_SCREEN = """
[...document.querySelectorAll(".tile canvas")]
  .filter((each) => each.getBoundingClientRect().top < innerHeight).length
"""


def watch(page, minutes):
    """Give each interval's frame rate, and the heap and the nodes that a collection leaves."""
    devtools = page.context.new_cdp_session(page)
    for _ in range(round(minutes * 60 / SAMPLE_INTERVAL_S)):
        page.evaluate("frames_drawn = 0")
        started_s = time.monotonic()
        page.wait_for_timeout(SAMPLE_INTERVAL_S * 1000)
        rate = page.evaluate("frames_drawn") / (time.monotonic() - started_s)
        devtools.send("HeapProfiler.collectGarbage")
        heap_mb = devtools.send("Runtime.getHeapUsage")["usedSize"] / 1e6
        nodes = devtools.send("Memory.getDOMCounters")["nodes"]
        print(f"{rate:5.1f} fps {heap_mb:6.2f} MB {nodes:6} nodes", file=sys.stderr, flush=True)
        yield rate, heap_mb, nodes


def quarters(values):
    size = max(1, len(values) // 4)
    return [round(median(values[first : first + size]), 1) for first in range(0, len(values), size)][:4]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--patients", type=int, default=32)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument(
        "--max-fps", type=float, help="draw less often, to spare the CPU in a long memory run"
    )
    options = parser.parse_args()
    with running_demo(f"--patients={options.patients}") as demo, chromium() as browser:
        motion = "reduce" if options.max_fps else "no-preference"
        page = browser.new_page(viewport={"width": 2380, "height": 1400}, reduced_motion=motion)
        if options.max_fps:
            page.add_init_script(THROTTLE % options.max_fps)
        page.goto(demo.url)
        sign_in(page, "doctor", demo.passwords["doctor"])
        page.wait_for_selector(".tile")
        page.wait_for_timeout(2000)
        page.evaluate(PROBE)
        opened_s = time.time()
        rates, heaps_mb, nodes = zip(*watch(page, options.minutes), strict=True)
        shown_s = page.evaluate("shown_at")
        raised_s = {
            each["id"]: datetime.fromisoformat(each["raised_at"]).timestamp()
            for each in demo.api.items("/alerts")
        }
        delays_ms = [
            (shown_s[name] - at) * 1000
            for name, at in raised_s.items()
            if at > opened_s and shown_s.get(name)
        ]
        figures = {
            "tiles_on_screen": page.evaluate(TILES_ON_SCREEN),
            "fps_median": round(median(rates), 1),
            "fps_least": round(min(rates), 1),
            "alerts": len(delays_ms),
            "raised_to_screen_ms_median": round(median(delays_ms)),
            "raised_to_screen_ms_most": round(max(delays_ms)),
            "heap_mb_by_quarter": quarters(heaps_mb),
            "nodes_by_quarter": quarters(nodes),
        }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
