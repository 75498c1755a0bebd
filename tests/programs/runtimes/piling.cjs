// Keeps buffers or objects, or makes only garbage.
const kept = [];
function keepBody() {
  kept.push(Buffer.alloc(64 * 1024, 1));
}
function keepUsers() {
  for (let i = 0; i < 2000; i++) kept.push({ id: i, name: "user" + kept.length, tags: [i] });
}
function churn() {
  JSON.parse(JSON.stringify(Array.from({ length: 2000 }, (_, id) => ({ id, name: "user" + id }))));
}
setInterval({ buffers: keepBody, objects: keepUsers, garbage: churn }[process.argv[2]], 20);
setTimeout(() => console.log("ready"), 1000);
