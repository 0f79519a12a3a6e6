// A real OpenID Connect provider on loopback. Its sign-in form takes "SUBJECT ADDRESS [unverified]" as the name.
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const [library, client] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(library));
const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{ ...JSON.parse(client), subject_type: "pairwise" }],
    claims: { email: ["email", "email_verified"] },
    pkce: { required: () => true },
    subjectTypes: ["pairwise"],
    pairwiseIdentifier: (_, name) => name.split(" ")[0],
    findAccount(_, name) {
      const [, email, unverified] = name.split(" ");
      return { accountId: name, claims: () => ({ sub: name, email, email_verified: !unverified }) };
    },
  });
  server.on("request", provider.callback());
  console.log(issuer);
});
