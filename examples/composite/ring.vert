#version 330
// Computes a vertex of a torus from gl_VertexID and gl_InstanceID, so the rings need no vertex buffer.

uniform float time, away, near, far;
uniform ivec2 facets;
uniform vec2 zoom;
out vec3 normal, tint;

const ivec2 CORNERS[6] = ivec2[](ivec2(0, 0), ivec2(1, 0), ivec2(1, 1), ivec2(0, 0), ivec2(1, 1), ivec2(0, 1));
const vec3 TINTS[3] = vec3[](vec3(1.0, 0.3, 0.05), vec3(1.0, 0.75, 0.15), vec3(0.05, 0.7, 0.65));

mat2 turn(float angle) { return mat2(cos(angle), sin(angle), -sin(angle), cos(angle)); }

vec3 tumble(vec3 v, float ring) {
    v.yz *= turn(1.1 - 0.25 * ring + 0.3 * time);
    v.xy *= turn(0.5 - 0.6 * ring + 0.1 * time);
    return v;
}

void main() {
    int facet = gl_VertexID / 6;
    vec2 angle = 6.2831853 * vec2(ivec2(facet % facets.x, facet / facets.x) + CORNERS[gl_VertexID % 6]) / vec2(facets);
    float ring = float(gl_InstanceID);
    vec3 outward = vec3(cos(angle.x), sin(angle.x), 0.0);
    normal = tumble(cos(angle.y) * outward + vec3(0.0, 0.0, sin(angle.y)), ring);
    tint = TINTS[gl_InstanceID];

    vec3 place = tumble(0.85 * outward, ring) + 0.09 * normal + vec3(1.05 * (ring - 1.0), 0.0, 0.15);
    float ahead = away - place.z;
    gl_Position = vec4(zoom * place.xy, (ahead * (far + near) - 2.0 * far * near) / (far - near), ahead);
}
