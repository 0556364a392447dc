// An OpenID Connect provider on loopback. It prints its address, and takes the redirect URIs as arguments.
// Its sign-in page takes ?person=JSON: the person's claims, and under `forged` those to put into the ID token instead.
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const [key, strangersKey] = [newKey(), newKey()];
const people = new Map();
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

const provider = new Provider(issuer, {
  clients: [{ client_id: "lesionlens", client_secret: "shared secret", redirect_uris: process.argv.slice(2) }],
  jwks: { keys: [key.export({ format: "jwk" })] },
  claims: { openid: ["sub"], profile: ["name", "groups"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, accountId) => ({ accountId, claims: () => people.get(accountId) }),
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  if (!context.query.person) {
    context.body = "<!doctype html><form><label>Person <input name=person></label><button>Go on</button></form>";
    return;
  }
  const person = JSON.parse(context.query.person);
  people.set(person.sub, person);
  const grant = new provider.Grant({ accountId: person.sub, clientId: "lesionlens" });
  grant.addOIDCScope("openid profile");
  const result = person.cancels
    ? { error: "access_denied" }
    : { login: { accountId: person.sub }, consent: { grantId: await grant.save() } };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

provider.use(async (context, next) => {
  await next();
  if (!context.body?.id_token) return;
  const [header, payload] = context.body.id_token.split(".");
  const claims = JSON.parse(Buffer.from(payload, "base64url"));
  const { forged, wrongKey } = people.get(claims.sub);
  if (!forged && !wrongKey) return;
  const signed = `${header}.${Buffer.from(JSON.stringify({ ...claims, ...forged })).toString("base64url")}`;
  const signature = sign("sha256", Buffer.from(signed), wrongKey ? strangersKey : key);
  context.body.id_token = `${signed}.${signature.toString("base64url")}`;
});

server.on("request", provider.callback());
console.log(issuer);
