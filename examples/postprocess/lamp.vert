#version 330
// Computes a corner of a lamp's quad from gl_VertexID and gl_InstanceID, so the lamps need no vertex buffer.

uniform float time;
uniform int columns;
uniform vec2 size;
out vec2 corner;
out vec3 light;

float random(int seed) {
    uint bits = uint(seed) * 2654435769u;
    bits = (bits ^ bits >> 15) * 2246822519u;
    return float((bits ^ bits >> 13) >> 8) / 16777216.0;
}

void main() {
    vec2 ground = 0.11 * vec2(gl_InstanceID % columns - columns / 2, gl_InstanceID / columns) + vec2(0.0, 0.9);
    float wave = sin(1.5 * ground.x + 1.1 * ground.y + 0.7 * time) + sin(0.9 * ground.x - 1.9 * ground.y + time);

    // The camera is above the sea, and looks down at it.
    const float PITCH = 0.5;
    float up = 0.17 * wave - 1.5;
    float depth = ground.y * cos(PITCH) - up * sin(PITCH);
    vec2 centre = 2.6 * vec2(ground.x, ground.y * sin(PITCH) + up * cos(PITCH)) / depth;

    // A lamp that would cover too few pixels is drawn larger and dimmer, so that it does not flicker.
    float radius = 0.04 / depth, drawn = max(radius, 3.5 / size.y);
    corner = 2.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1) - 1.0;
    gl_Position = vec4((centre + drawn * corner) * vec2(size.y / size.x, 1.0), 0.0, 1.0);

    float luck = random(gl_InstanceID);
    vec3 color = mix(vec3(0.02, 0.3, 1.0), vec3(1.0, 0.3, 0.05), smoothstep(-0.6, 1.4, wave + luck - 0.8));
    light = color * (1.5 + 90.0 * pow(luck, 30.0)) * pow(radius / drawn, 2.0) * exp(-0.12 * depth);
}
