// Reads a list of resources from standard input, and prints the validator's messages for each.
import { readFileSync } from "node:fs";
import { Fhir } from "fhir";

const fhir = new Fhir();
const resources = JSON.parse(readFileSync(0, "utf8"));
console.log(JSON.stringify(resources.map((each) => fhir.validate(each, { errorOnUnexpected: true }).messages)));
