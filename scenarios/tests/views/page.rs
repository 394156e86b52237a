//! `explain --html`, in Chromium.

use rdmasim_scenarios::{Build, Run, Scratch};

use crate::browser::Browser;
use crate::{Failed, demo, export};

/// How many events are in view, pass the filters, and exist.
fn counts(browser: &mut Browser) -> [usize; 3] {
    let status = browser.text("#status");
    Vec::from_iter(status.split(' ').filter_map(|word| word.parse().ok())).try_into().unwrap()
}

/// Where on the screen the canvas first has a stroke of a colour of the style sheet's, from the left.
fn find_colour(browser: &mut Browser, name: &str) -> [f64; 2] {
    let search = format!(
        "{{ const canvas = document.querySelector('canvas'), {{ width, height }} = canvas;
            const {{ data }} = canvas.getContext('2d').getImageData(0, 0, width, height);
            const hex = getComputedStyle(canvas).getPropertyValue('--{name}');
            const rgb = hex.match(/\\w\\w/g).map(part => parseInt(part, 16));
            for (let x = 0; x < width; x++) for (let y = 0; y < height; y++)
                if (rgb.every((part, i) => data[4 * (y * width + x) + i] == part))
                    return [x, y + canvas.getBoundingClientRect().y]; }}"
    );
    serde_json::from_value(browser.evaluate(&search))
        .unwrap_or_else(|_| panic!("nothing is {name}"))
}

#[test]
fn it_opens_at_the_cause_and_can_be_zoomed_filtered_and_clicked() {
    let ((_program, failed), scratch) = (demo(), Scratch::new());
    let mut browser = Browser::open(&export(&failed, "--html", &scratch));
    assert!(browser.text("h1").starts_with("error[exit]"));
    assert!(browser.text("#explanation").contains("WRITE"));
    let [in_view, story, all] = counts(&mut browser);
    assert!(in_view == story && story < all / 2, "{in_view} {story} {all}");
    for colour in ["unplaced", "error", "socket", "packet"] {
        find_colour(&mut browser, colour);
    }

    browser.click("#scope-all");
    browser.click("#fit");
    assert_eq!(counts(&mut browser), [all; 3]);
    let middle = browser.middle_of("canvas");
    browser.turn_wheel(middle, -480);
    browser.evaluate("new Promise(requestAnimationFrame)");
    assert!(counts(&mut browser)[0] < all / 2);
    browser.click("#kind-call");
    assert!((1..all).contains(&counts(&mut browser)[1]));

    browser.click("#search");
    browser.type_text("gets ACK mlx5_0");
    assert_eq!(counts(&mut browser), [1, 1, all]);
    let ack = find_colour(&mut browser, "packet");
    browser.click_at(ack);
    let details = browser.text("#details");
    assert!(details.contains("host2 mlx5_0 gets an ACK for the WRITE"), "{details}");
    browser.click("#details .link");
    let details = browser.text("#details");
    assert!(
        details.contains("host2 posts a WRITE") && details.contains("client at demo.c:"),
        "{details}"
    );
    browser.assert_quiet();
}

#[test]
fn a_hundred_thousand_events_and_hostile_text_do_no_harm() {
    const HOSTILE: &str = "</script><!-- <script>alert(1)</script> <img src=x> /* DATA */ &amp;";
    let source = format!(
        "#include \"{}\"\n\
        static void chatter(void) {{
            struct ibv_qp_cap cap = depth(128);
            struct connection c = loopback(&cap, NULL);
            for (int round = 0; round < 110; round++) {{
                for (int i = 0; i < 100; i++) post_send(&c, IBV_WR_RDMA_WRITE, i, memory, 8, 64);
                sleep(1);
                for (int i = 0; i < 100; i++) wait_for_completion(&c);
            }}
            FAIL(\"%s\", {HOSTILE:?});
        }}
        MAIN(CASE(chatter))",
        rdmasim_scenarios::source_path("tests/verbs/loopback.h").display()
    );
    let (program, scratch) = (Build::text("chatter", &source).compile(), Scratch::new());
    let failed = Failed::find(Run::host(&program, &["chatter"]).faults("none"));
    let mut browser = Browser::open(&export(&failed, "--html", &scratch));
    assert!(browser.text("#explanation").contains(HOSTILE));
    assert_eq!(browser.evaluate("document.querySelectorAll('script, img').length"), 2);

    browser.click("#scope-all");
    let [in_view, _, all] = counts(&mut browser);
    assert!(all == 20_000 && in_view < 100, "{in_view} of {all}");
    browser.click("#fit");
    assert_eq!(counts(&mut browser), [all; 3]);
    find_colour(&mut browser, "work");
    browser.click("#zoom-in");
    assert!(counts(&mut browser)[0] < all * 2 / 3);
    browser.click("#true-time");

    browser.click("#search");
    browser.type_text("prints <img");
    let output = find_colour(&mut browser, "output");
    browser.click_at(output);
    assert!(browser.text("#details").contains(HOSTILE));
    browser.assert_quiet();
}
