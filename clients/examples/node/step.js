// Steps two imagined episodes from the proto alone, with no generated code.
//
//   worldsim serve &
//   npm install && node step.js [ADDRESS] [PROTO]

import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const ownProto = `${import.meta.dirname}/../../../protos/worldsim/v1/simulator.proto`;
const [address = "localhost:50051", proto = ownProto] = process.argv.slice(2);

const { Simulator } = grpc.loadPackageDefinition(loadSync(proto)).worldsim.v1;
const client = new Simulator(address, grpc.credentials.createInsecure(), {
  "grpc.max_receive_message_length": 256 * 2 ** 20,
  "grpc.enable_http_proxy": 0,
});
const stream = client.run();
const responses = stream[Symbol.asyncIterator]();

async function call(kind, request) {
  stream.write({ [kind]: request });
  const { value: response } = await responses.next();
  if (!response?.[kind]) throw new Error(response?.error?.message ?? "The server hung up.");
  return response[kind];
}

try {
  const envs = [0, 1];
  const { spec } = await call("open", { numEnvs: envs.length });
  const { instructions } = await call("reset", { envs, starts: envs.map((seed) => ({ seed })) });
  console.log(JSON.stringify({ instructions }));

  for (let step = 1; step <= 5; step++) {
    // The first env pushes to the lower bounds, and the second to the upper.
    const values = Float32Array.from([...spec.actionLow, ...spec.actionHigh]);
    const shape = [envs.length, spec.actionLow.length];
    const result = await call("step", { envs, actions: { shape, data: Buffer.from(values.buffer) } });

    const frames = result.observations.pixels[spec.cameras[0].name];
    const brightness = frames.data.reduce((sum, byte) => sum + byte, 0) / frames.data.length;
    const { reward, success } = result;
    console.log(JSON.stringify({ step, shape: frames.shape, brightness, reward, success }));
  }
} catch (error) {
  console.error(`${address}: ${error.message}`);
  process.exitCode = 1;
} finally {
  stream.end();
  client.close();
}
