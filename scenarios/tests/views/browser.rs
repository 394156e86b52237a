//! Headless Chromium, driven by the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use rdmasim_scenarios::Scratch;
use serde_json::{Value, json};

/// It wants the pipe at descriptors 3 and 4.
const COMMAND: &str = "exec chromium --headless --remote-debugging-pipe --window-size=1400,900 \
    --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync \
    --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND' \"$@\" 3<&0 4>&1 >/dev/null 2>&1";

pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    /// What the page has requested, thrown, logged or opened.
    events: Vec<Value>,
    _profile: Scratch,
}

impl Browser {
    pub fn open(page: &Path) -> Self {
        let profile = Scratch::new();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        let mut process = Command::new("sh")
            .args(["-c", COMMAND, "sh", &format!("--user-data-dir={}", profile.path().display())])
            .args(is_root.then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, answers, session: Value::Null, events: Vec::new(), _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        for domain in ["Page", "Network", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
        browser.evaluate(
            "document.readyState == 'complete' || new Promise(on => onload = () => on())",
        );
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({ "id": 1, "method": method, "params": params });
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        write!(self.process.stdin.as_mut().unwrap(), "{message}\0").expect("cannot run chromium");
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "chromium is missing, or has died");
            let mut answer: Value = serde_json::from_slice(&bytes).unwrap();
            assert_ne!(answer["method"], "Page.javascriptDialogOpening");
            if answer["id"] == 1 {
                assert!(answer["error"].is_null(), "{message} gave {answer}");
                return answer["result"].take();
            }
            self.events.push(answer);
        }
    }

    /// Once the page has been painted.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let expression = format!("new Promise(requestAnimationFrame).then(() => {expression})");
        let params =
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        let mut result = self.call("Runtime.evaluate", params);
        assert!(result["exceptionDetails"].is_null(), "{expression} gave {result}");
        result["result"]["value"].take()
    }

    pub fn text(&mut self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({selector:?}).textContent"));
        text.as_str().unwrap().to_owned()
    }

    pub fn middle_of(&mut self, selector: &str) -> [f64; 2] {
        let middle = "(box => [box.x + box.width / 2, box.y + box.height / 2])";
        let call =
            format!("{middle}(document.querySelector({selector:?}).getBoundingClientRect())");
        serde_json::from_value(self.evaluate(&call)).unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        let middle = self.middle_of(selector);
        self.click_at(middle);
    }

    pub fn click_at(&mut self, [x, y]: [f64; 2]) {
        for kind in ["mousePressed", "mouseReleased"] {
            let params = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", params);
        }
    }

    pub fn turn_wheel(&mut self, [x, y]: [f64; 2], down: i32) {
        let params = json!({ "type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": down });
        self.call("Input.dispatchMouseEvent", params);
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// The page has asked for nothing but itself, and has had no error.
    pub fn assert_quiet(&self) {
        let of = |method: &'static str| {
            self.events.iter().filter(move |event| event["method"] == method)
        };
        let urls = of("Network.requestWillBeSent").map(|event| &event["params"]["request"]["url"]);
        let urls = Vec::from_iter(urls.filter(|&url| url != "data:,"));
        assert!(urls.len() == 1 && urls[0].as_str().unwrap().starts_with("file://"), "{urls:?}");
        let errors = of("Log.entryAdded").filter(|it| it["params"]["entry"]["level"] == "error");
        assert_eq!(of("Runtime.exceptionThrown").chain(errors).next(), None);
    }
}

impl Drop for Browser {
    /// Chromium quits when its pipe closes, which waiting does.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
