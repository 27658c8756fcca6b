"use strict";

const RATE = 16000;
const CHUNK_SAMPLES = 1600;
const TYPING_PAUSE_MS = 350;
const KEPT_RESULTS = 30;
const MOST_NUMBERED_LINES = 5000;
const STORED_GRAMMAR = "wfstasr grammar";

const byId = (id) => document.getElementById(id);
const grammar = byId("grammar");

// Everything from a grammar or the server is added as text, and never as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// The query holds any token.
function address(path) {
  return new URL(path + location.search, location.href);
}

async function ask(question, fields = {}) {
  try {
    const body = JSON.stringify({ grammar: grammar.value, ...fields });
    const response = await fetch(address(`v1/grammars/${question}`), { method: "POST", body });
    const answer = await response.json();
    return answer.error ? { problem: answer.error } : answer;
  } catch {
    return { problem: { message: "The server does not answer." } };
  }
}

// The editor

function paintBackdrop(problem = {}) {
  const lines = grammar.value.split("\n").slice(0, MOST_NUMBERED_LINES).map((text, index) => {
    if (index + 1 !== problem.line) return element("div", "", text);
    const before = text.slice(0, problem.column - 1);
    const word = text.slice(before.length).match(/^\S*/)[0] || " ";
    return element("div", "wrong", before, element("u", "", word));
  });
  byId("backdrop").replaceChildren(...lines, element("p", "", " "));
  followScrolling();
}

function followScrolling() {
  byId("backdrop").style.setProperty("text-indent", `${-grammar.scrollLeft}px`);
  byId("backdrop").scrollTop = grammar.scrollTop;
}

function goTo({ line, column }) {
  const linesBefore = grammar.value.split("\n").slice(0, line - 1);
  const offset = linesBefore.reduce((sum, text) => sum + text.length + 1, column - 1);
  grammar.setSelectionRange(offset, offset);
  grammar.focus();
}

function showVerdict({ problem, warnings }) {
  const verdict = byId("verdict");
  verdict.className = problem ? "bad" : "good";
  verdict.textContent = problem ? problem.message : ["The grammar is fine.", ...warnings].join(" ");
  grammar.setAttribute("aria-invalid", Boolean(problem));
  if (problem?.line) {
    const link = element("button", "", `Line ${problem.line}:`);
    link.onclick = () => goTo(problem);
    verdict.prepend(link);
  }
  paintBackdrop(problem);
}

function showDrawing({ problem, svg }) {
  if (problem) {
    byId("picture").replaceChildren(element("p", "hint", problem.message));
    return;
  }
  const picture = new Image();
  picture.alt = "Each path from left to right is a sentence of the grammar.";
  picture.src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  byId("picture").replaceChildren(picture);
}

// An answer is dropped if the text has changed while it was on its way.
async function check() {
  const text = grammar.value;
  const verdict = await ask("check");
  if (text !== grammar.value) return;
  showVerdict(verdict);
  if (verdict.problem) return;
  listening?.configure();
  const drawing = await ask("draw");
  if (text === grammar.value) showDrawing(drawing);
}

// Results

function percent(chance) {
  return typeof chance === "number" ? `${Math.round(100 * chance)}%` : "";
}

function row(name, value, chance) {
  const shown = typeof value === "string" ? value : JSON.stringify(value);
  const cells = [element("th", "", name), element("td", "", shown), element("td", "", percent(chance))];
  return element("tr", "", ...cells);
}

function addResult(said, detail) {
  const results = byId("results");
  results.prepend(element("li", "", element("p", "said", said), detail));
  results.children[KEPT_RESULTS]?.remove();
  results.scrollTop = 0;
}

function addFailure(said, why) {
  addResult(said, element("p", "bad", why));
}

function addMeaning(said, { intent, slots, confidence, slot_confidences: chances = {} }) {
  const rows = Object.entries(slots).map(([name, value]) => row(name, value, chances[name]));
  addResult(said, element("table", "", row("Intent", intent, confidence), ...rows));
}

async function trySentence(event) {
  event.preventDefault();
  const sentence = byId("sentence").value.trim();
  if (!sentence) return;
  const answer = await ask("try", { sentence });
  if (answer.problem) {
    addFailure(sentence, answer.problem.message);
  } else if (answer.accepted) {
    addMeaning(sentence, answer);
  } else {
    const where = answer.followed ? `After “${answer.followed}”` : "At the start";
    const expected = answer.expected.join(", ") || "nothing more";
    addFailure(sentence, `Not in the grammar. ${where} it expects: ${expected}.`);
  }
}

// Speech

class Call {
  constructor(rate) {
    const url = address("./");
    url.protocol = url.protocol.replace("http", "ws");
    this.rate = rate;
    this.resultCount = 0;
    this.socket = new WebSocket(url);
    this.socket.onmessage = (message) => this.hear(JSON.parse(message.data));
    this.ended = new Promise((resolve) => { this.socket.onclose = resolve; });
    this.ended.then(() => { byId("partial").textContent = ""; });
    this.opened = new Promise((resolve, reject) => {
      this.socket.onopen = resolve;
      this.socket.onerror = () => reject(new Error("The server does not answer."));
    }).then(() => this.configure());
  }

  configure() {
    this.send(JSON.stringify({ config: { sample_rate: this.rate, grammar: grammar.value } }));
  }

  send(message) {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(message);
  }

  feed(samples) {
    this.send(Int16Array.from(samples, (sample) => 32767 * Math.max(-1, Math.min(1, sample))));
  }

  finish() {
    this.send('{"eof" : 1}');
  }

  hear(reply) {
    if ("partial" in reply) {
      byId("partial").textContent = reply.partial || "Listening…";
      return;
    }
    if (reply.error) {
      addFailure("It cannot listen.", reply.error);
    } else if (reply.accepted) {
      addMeaning(reply.text, reply);
    } else if (reply.guess) {
      const nearest = `The nearest sentence is “${reply.guess}”, at ${percent(reply.confidence)}.`;
      addFailure(reply.text || "Rejected", nearest);
    } else {
      return;
    }
    this.resultCount += 1;
  }
}

const RECORDER = `registerProcessor("recorder", class extends AudioWorkletProcessor {
  held = [];
  process([[samples = []]]) {
    this.held.push(...samples);
    if (this.held.length >= ${CHUNK_SAMPLES}) this.port.postMessage(this.held.splice(0));
    return true;
  }
});`;

let listening = null;

function showListening(isLive) {
  byId("microphone").textContent = isLive ? "Stop" : "Listen";
  byId("microphone").classList.toggle("live", isLive);
}

async function record(microphone, context) {
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([RECORDER], { type: "text/javascript" })));
  const call = new Call(context.sampleRate);
  await call.opened;
  const recorder = new AudioWorkletNode(context, "recorder", { numberOfOutputs: 0 });
  recorder.port.onmessage = (message) => call.feed(message.data);
  context.createMediaStreamSource(microphone).connect(recorder);
  listening = call;
  showListening(true);
  await call.ended;
}

let isInUse = false;

async function toggleMicrophone() {
  if (listening) listening.finish();
  if (isInUse) return;
  isInUse = true;
  const context = new AudioContext();
  let microphone = null;
  try {
    if (!navigator.mediaDevices) throw new Error("Browsers allow it only on localhost or over HTTPS.");
    const audio = { channelCount: 1, echoCancellation: false, noiseSuppression: false };
    microphone = await navigator.mediaDevices.getUserMedia({ audio });
    await record(microphone, context);
  } catch (error) {
    addFailure("The microphone cannot be used.", error.message);
  }
  microphone?.getTracks().forEach((track) => track.stop());
  context.close();
  listening = null;
  isInUse = false;
  showListening(false);
}

function mono(sound) {
  const mean = new Float32Array(sound.length);
  for (let channel = 0; channel < sound.numberOfChannels; channel++) {
    sound.getChannelData(channel).forEach((sample, n) => { mean[n] += sample / sound.numberOfChannels; });
  }
  return mean;
}

async function hearFile(file) {
  if (!file) return;
  try {
    const sound = await new OfflineAudioContext(1, 1, RATE).decodeAudioData(await file.arrayBuffer());
    const samples = mono(sound);
    const call = new Call(RATE);
    await call.opened;
    for (let start = 0; start < samples.length; start += CHUNK_SAMPLES) {
      call.feed(samples.subarray(start, start + CHUNK_SAMPLES));
    }
    call.finish();
    await call.ended;
    if (!call.resultCount) addFailure(file.name, "No speech was heard in it.");
  } catch (error) {
    addFailure(file.name, error.message);
  }
}

// Events

let checkTimer = 0;
grammar.value = sessionStorage.getItem(STORED_GRAMMAR) ?? grammar.value;
grammar.onscroll = followScrolling;
grammar.oninput = () => {
  sessionStorage.setItem(STORED_GRAMMAR, grammar.value);
  paintBackdrop();
  clearTimeout(checkTimer);
  checkTimer = setTimeout(check, TYPING_PAUSE_MS);
};
byId("typing").onsubmit = trySentence;
byId("microphone").onclick = toggleMicrophone;
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  hearFile(target.files[0]);
  target.value = "";
};
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  hearFile(event.dataTransfer.files[0]);
};
paintBackdrop();
check();
